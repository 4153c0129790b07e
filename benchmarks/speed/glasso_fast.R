# Time glassoFast along each of several paths. Called by peers.py, with a folder and a time budget.
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
problems <- lapply(seq_along(Sys.glob("matrix*")), function(index) {
  entries <- numbers(paste0("matrix", index))
  list(s = matrix(entries, round(sqrt(length(entries)))), alphas = numbers(paste0("alphas", index)))
})
library(glassoFast)

times <- c()
while (length(times) < 5 && sum(times) < as.numeric(arguments[2])) {
  start <- Sys.time()
  for (problem in problems) {
    fit <- glassoFast(problem$s, problem$alphas[1])
    for (alpha in problem$alphas[-1]) {
      fit <- glassoFast(problem$s, alpha, start = "warm", w.init = fit$w, wi.init = fit$wi)
    }
  }
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(min(times), fit$wi), "result")
