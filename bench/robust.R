# Called by peers.robustbase: input file, output file, tables, family. Each table starts with its shape.
suppressMessages(library(robustbase))
arguments <- commandArgs(TRUE)
input <- file(arguments[1], "rb")
output <- file(arguments[2], "wb")
family <- switch(arguments[4], poisson = poisson(), binomial = binomial(), gamma = Gamma("log"))
set.seed(1)
for (table in seq_len(as.integer(arguments[3]))) {
  shape <- readBin(input, "double", 2)
  values <- matrix(readBin(input, "double", shape[1] * (shape[2] + 1)), shape[1])
  x <- values[, seq_len(shape[2]), drop = FALSE]
  y <- values[, shape[2] + 1]
  fit <- tryCatch({
    invisible(capture.output(model <- suppressWarnings(
      if (is.null(family)) lmrob(y ~ x) else glmrob(y ~ x, family = family)
    )))
    replace(coef(model), is.na(coef(model)), 0)
  }, error = function(e) NULL)
  if (length(fit) != shape[2] + 1) fit <- rep(NaN, shape[2] + 1)
  writeBin(unname(fit), output)
}
close(input)
close(output)
