# Called by peers.r_table: input file, output file, training rows, all rows, columns, terms.
# Writes mgcv's time, then predictions on the other rows: mgcv's additive model, and ppr's smoothers.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
sizes <- as.integer(arguments[3:6])
values <- as.data.frame(matrix(readBin(arguments[1], "double", sizes[2] * (sizes[3] + 1)), sizes[2]))
names(values) <- c("y", paste0("x", seq_len(sizes[3])))
train <- values[seq_len(sizes[1]), ]
test <- values[-seq_len(sizes[1]), ]
knots <- if (sizes[3] == 1) 20 else 10
parts <- sapply(names(train)[-1], function(name) {
  distinct <- length(unique(train[[name]]))
  if (distinct < 4) name else sprintf("s(%s, k = %d)", name, min(knots, distinct))
})
start <- Sys.time()
model <- gam(reformulate(parts, "y"), data = train)
out <- c(as.numeric(Sys.time() - start, units = "secs"), predict(model, test))
for (method in c("supsmu", "spline", "gcvspline")) {
  out <- c(out, tryCatch(
    predict(ppr(y ~ ., data = train, nterms = sizes[4], max.terms = sizes[4] + 2,
                sm.method = method, df = 10), test),
    error = function(e) rep(NaN, nrow(test))))
}
writeBin(unname(out), arguments[2])
