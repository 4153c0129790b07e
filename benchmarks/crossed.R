# Fit the crossed model of Chen et al. (2017) to each column y* of a table of both triangles.
# Usage: Rscript crossed.R TABLE TERMS OUT
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
table$first <- factor(table$first)
table$second <- factor(table$second)
model <- as.formula(paste("y ~", arguments[2], "+ (1 | first) + (1 | second)"))
fits <- lapply(grep("^y", names(table), value = TRUE), function(name) {
  table$y <- table[[name]]
  seconds <- system.time(fit <- suppressMessages(lmer(model, table)), gcFirst = FALSE)[["elapsed"]]
  found <- coef(summary(fit))[-1, , drop = FALSE]
  data.frame(estimate = found[, 1], stderr = found[, 2], singular = isSingular(fit), seconds)
})
write.csv(do.call(rbind, fits), arguments[3], row.names = FALSE)
