"""Read a regression's input, be it arrays, frames or a formula, as float64 arrays."""

from rhofast._data.encoder import Encoder
from rhofast._data.read import Table, frame_of, read_table, response_or_frame

__all__ = ["Encoder", "Table", "frame_of", "read_table", "response_or_frame"]
