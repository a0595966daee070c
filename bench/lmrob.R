# Called by peers.lmrob: input file, output file, tables, rows, columns, repeats.
suppressMessages(library(robustbase))
arguments <- commandArgs(TRUE)
sizes <- as.integer(arguments[3:6])
n <- sizes[2]
p <- sizes[3]
input <- file(arguments[1], "rb")
output <- file(arguments[2], "wb")
control <- lmrob.control()
set.seed(1)
for (table in seq_len(sizes[1])) {
  values <- matrix(readBin(input, "double", n * (p + 1)), n)
  x <- cbind(1, values[, seq_len(p)])
  y <- values[, p + 1]
  best <- Inf
  for (attempt in seq_len(sizes[4])) {
    start <- Sys.time()
    fit <- tryCatch(suppressWarnings(lmrob.fit(x, y, control))$coefficients,
                    error = function(e) rep(NaN, p + 1))
    best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
  }
  writeBin(c(unname(fit), best), output)
}
close(input)
close(output)
