# JAGS's side of the benchmarks: Rscript jags.R model.bug data.R chains draws
# It prints the seconds that sampling took, without compiling, and then the draws of p, chain by chain.
suppressMessages(library(rjags))
arguments <- commandArgs(TRUE)
draws <- as.integer(arguments[4])
seeds <- lapply(seq_len(as.integer(arguments[3])), function(k)
  list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = k))
model <- jags.model(arguments[1], read.jagsdata(arguments[2]), seeds, length(seeds), 0, quiet = TRUE)
seconds <- system.time({
  invisible(capture.output(update(model, draws %/% 2, progress.bar = "none")))  # adapts too
  invisible(capture.output(chains <- coda.samples(model, "p", draws, progress.bar = "none")))
})[["user.self"]]
cat(sprintf("%.17g", c(seconds, unlist(lapply(chains, t)))), sep = "\n")
