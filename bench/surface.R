# Called by peers.r_surface: input file, output file, rows, columns, ppr terms (0 for mgcv's te).
arguments <- commandArgs(TRUE)
n <- as.integer(arguments[3])
terms <- as.integer(arguments[5])
values <- matrix(readBin(arguments[1], "double", n * as.integer(arguments[4])), n)
x <- values[, -1]
y <- values[, 1]
suppressMessages(library(mgcv))
start <- Sys.time()
fits <- if (terms == 0) {
  fitted(gam(y ~ te(x[, 1], x[, 2], k = 15)))
} else {
  sapply(c("supsmu", "gcvspline"), function(method) {
    tryCatch(fitted(ppr(x, y, nterms = terms, sm.method = method)), error = function(e) y)
  })
}
writeBin(c(as.numeric(Sys.time() - start, units = "secs"), as.vector(fits)), arguments[2])
