# R bnlearn's side of the benchmarks. A job prints its best time in seconds, then its answers.
suppressMessages(library(bnlearn))
arguments <- commandArgs(TRUE)
job <- arguments[1]
numbers <- function(...) cat(sprintf("%.17g", c(...)), sep = "\n")

timed <- function(work) {
  result <- work()
  times <- replicate(5, { gc(); start <- Sys.time(); work(); as.numeric(Sys.time() - start, units = "secs") })
  numbers(min(times))
  result
}

read_cases <- function(network, path) {
  cases <- read.csv(path, colClasses = "character", na.strings = "", check.names = FALSE)
  for (node in names(cases))
    cases[[node]] <- factor(cases[[node]], levels = dimnames(network[[node]]$prob)[[1]])
  cases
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
