# Called by peers.glmrob: input file, output file, rows, columns, family.
suppressMessages(library(robustbase))
arguments <- commandArgs(TRUE)
n <- as.integer(arguments[3])
p <- as.integer(arguments[4])
values <- matrix(readBin(arguments[1], "double", n * (p + 2)), n)
x <- values[, seq_len(p)]
y <- values[, p + 1]
if (arguments[5] == "binomial") y <- cbind(y, values[, p + 2] - y)
family <- switch(arguments[5], poisson = poisson(), binomial = binomial(), gamma = Gamma("log"))
best <- Inf
for (attempt in 1:7) {
  start <- Sys.time()
  fit <- tryCatch(suppressWarnings(glmrob(y ~ x, family = family))$coefficients,
                  error = function(e) rep(NaN, p + 1))
  best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(unname(fit), best), arguments[2])
