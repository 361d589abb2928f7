# R bnlearn's side of the benchmarks. A job prints its best time in seconds, then its answers.
suppressMessages(library(bnlearn))
arguments <- commandArgs(TRUE)
job <- arguments[1]
numbers <- function(...) cat(sprintf("%.17g", c(...)), sep = "\n")

timed <- function(work) {
  result <- work()
  times <- c()
  while (length(times) < 5 || sum(times) < 1) {
    if (length(times) < 5) gc()
    start <- Sys.time()
    work()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  numbers(min(times))
  result
}

# The file has one byte a cell, column after column: the states' numbers from 0.
read_cases <- function(network, path) {
  codes <- matrix(readBin(path, "integer", file.size(path), size = 1), ncol = length(network))
  columns <- lapply(seq_along(network), function(k)
    structure(codes[, k] + 1L, levels = dimnames(network[[k]]$prob)[[1]], class = "factor"))
  as.data.frame(setNames(columns, names(network)), optional = TRUE)
}

if (job == "version") {
  cat(format(packageVersion("bnlearn")[, 1:2]))
} else if (job == "coronary") {
  write.csv(coronary, arguments[2], row.names = FALSE)
} else if (job == "gaussian") {
  cases <- read.csv(arguments[3])
  graph <- model2network(arguments[2])
  start <- Sys.time()
  fitted <- suppressWarnings(bn.fit(graph, cases, method = "hard-em-g"))
  numbers(as.numeric(Sys.time() - start, units = "secs"))
  for (node in names(cases)) numbers(fitted[[node]]$coefficients)
} else {
  network <- read.bif(arguments[2])
  if (job == "sample") {
    cases <- timed(function() rbn(network, as.numeric(arguments[3])))
    numbers(unlist(lapply(cases[nodes(network)], function(column) prop.table(table(column)))))
  } else if (job == "score") {
    cases <- read_cases(network, arguments[3])
    numbers(timed(function() logLik(network, cases, by.sample = TRUE)))
  } else if (job == "fit") {
    cases <- read_cases(network, arguments[3])
    graph <- bn.net(network)
    fitted <- timed(function() suppressWarnings(bn.fit(graph, cases, method = "bayes", iss = 1)))
    # The child changes fastest, then the file's parents from last to first.
    for (node in nodes(network)) {
      axes <- names(dimnames(network[[node]]$prob))
      table <- fitted[[node]]$prob
      numbers(if (length(axes) > 1) aperm(table, c(node, rev(axes[-1]))) else table)
    }
  }
}
