"""One module for each public function: check the arguments, call an engine, return a result."""
