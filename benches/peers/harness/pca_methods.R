# Times pcaMethods on incomplete data. Arguments: METHOD INPUT ROWS COLS K OUTPUT.
# INPUT is a row-major f64 array. OUTPUT receives the time in seconds, variances and components.

suppressMessages(library(pcaMethods))
arguments <- commandArgs(trailingOnly = TRUE)
row_count <- as.integer(arguments[3])
column_count <- as.integer(arguments[4])
k <- as.integer(arguments[5])
elements <- readBin(arguments[2], "double", row_count * column_count)
x <- matrix(elements, row_count, column_count, byrow = TRUE)
x[is.nan(x)] <- NA
set.seed(1)
timing <- system.time(model <- pca(x, method = arguments[1], nPcs = k, verbose = FALSE))
writeBin(c(timing[["elapsed"]], sDev(model)^2, loadings(model)), arguments[6])
