# R's analysis of the standardized US arrests, with two components. Run from this directory.

x <- as.matrix(read.csv("../../data/usarrests.csv", row.names = 1))
first_rows <- 1:5
pca <- prcomp(x, scale. = TRUE, rank. = 2)

# R does not normalize LAPACK's signs. Make the largest entry of each axis positive.
signs <- apply(pca$rotation, 2, function(axis) sign(axis[which.max(abs(axis))]))
rotation <- sweep(pca$rotation, 2, signs, "*")
scores <- sweep(pca$x, 2, signs, "*")
residuals <- scale(x) - scores %*% t(rotation)
weighted_moments <- cov.wt(x, wt = sqrt(seq_len(nrow(x))), method = "ML", cor = TRUE)

results <- list(
  "scale" = pca$scale,
  "standard deviations" = pca$sdev[1:2],
  "cumulative ratio" = (cumsum(pca$sdev^2) / sum(pca$sdev^2))[1:2],
  "loadings" = cov(scale(x), scale(scores)),
  "correlations" = cor(x, scores),
  "variable cos2" = cor(x, scores)^2,
  "variable contributions" = 100 * prop.table(cor(x, scores)^2, 2),
  "scores" = scores[first_rows, ],
  "row cos2" = (scores^2 / rowSums(scale(x)^2))[first_rows, ],
  "row contributions" = 100 * prop.table(scores^2, 2)[first_rows, ],
  "t squared" = mahalanobis(scores, c(0, 0), cov(scores))[first_rows],
  "residuals" = residuals[first_rows, ],
  "reconstruction error" = rowSums(residuals^2)[first_rows],
  "unscaled correlations" = abs(cor(x, prcomp(x, rank. = 2)$x)),
  "uncentered deviations" = prcomp(x, center = FALSE)$sdev,
  "covariance" = cov(x),
  "correlation" = cor(x),
  "deviations from covariance" = princomp(covmat = cov(x))$sdev,
  "deviations from correlation" = princomp(covmat = cor(x))$sdev,
  "weighted mean" = weighted_moments$center,
  "weighted covariance" = weighted_moments$cov,
  "weighted deviations" = princomp(covmat = weighted_moments)$sdev,
  "weighted standardized deviations" = princomp(covmat = weighted_moments, cor = TRUE)$sdev
)

format_line <- function(name) {
  result <- rbind(results[[name]])
  paste0(name, ": ", paste(c(dim(result), sprintf("%.17g", t(result))), collapse = " "))
}
writeLines(c(paste("# R", getRversion()), sapply(names(results), format_line)), "prcomp.txt")
