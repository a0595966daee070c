# Called by peers.r_additive: input file, output file, training rows, all rows, columns, family.
# Writes mgcv's time, then its linear predictor on the other rows.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
sizes <- as.integer(arguments[3:5])
values <- as.data.frame(matrix(readBin(arguments[1], "double", sizes[2] * (sizes[3] + 1)), sizes[2]))
names(values) <- c("y", paste0("x", seq_len(sizes[3])))
train <- seq_len(sizes[1])
formula <- reformulate(sprintf("s(%s)", names(values)[-1]), "y")
start <- Sys.time()
model <- gam(formula, data = values[train, ], family = arguments[6], method = "REML")
seconds <- as.numeric(Sys.time() - start, units = "secs")
writeBin(unname(c(seconds, predict(model, values[-train, ]))), arguments[2])
