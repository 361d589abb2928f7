# What R's survey package (Thomas Lumley) finds on the data that comes with it.
# It writes the data, and a table of estimates with their standard errors, to a folder.
suppressMessages(library(survey))
folder <- commandArgs(trailingOnly = TRUE)[1]
data(api)
data(nhanes)

found <- function(study, question, result, at) {
  data.frame(study, question, estimate = coef(result)[[at]], error = SE(result)[[at]])
}

schools <- function(study, design) {
  rbind(
    found(study, "share", svymean(~sch.wide, design), 2),
    found(study, "share in a domain", svymean(~sch.wide, subset(design, stype == "E")), 2),
    found(study, "mean", svymean(~api00, design), 1),
    found(study, "slope", svyglm(api00 ~ meals, design), 2),
    found(study, "logistic slope", svyglm(awards ~ meals, design, family = quasibinomial), 2)
  )
}

people <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = nhanes)

# The share among some ages and sexes, where each group's own share stands for its untested people.
post_stratified <- function(question, ages, sexes) {
  group <- with(nhanes, interaction(agecat, RIAGENDR))
  chosen <- unique(group[nhanes$agecat %in% ages & nhanes$RIAGENDR %in% sexes])
  members <- sapply(chosen, function(own) group == own)
  tested <- !is.na(nhanes$HI_CHOL)
  columns <- cbind(members, members * tested, members * (tested & nhanes$HI_CHOL == 1))
  k <- seq_along(chosen)
  colnames(columns) <- c(paste0("all", k), paste0("tested", k), paste0("high", k))
  share <- sprintf(
    "(%s) / (%s)",
    paste0("all", k, " * high", k, " / tested", k, collapse = " + "),
    paste0("all", k, collapse = " + ")
  )
  found("nhanes", question, svycontrast(svytotal(columns, people), str2lang(share)), 1)
}

ages <- levels(nhanes$agecat)
results <- rbind(
  schools("apistrat", svydesign(~1, strata = ~stype, weights = ~pw, data = apistrat)),
  schools("apiclus1", svydesign(~dnum, weights = ~pw, data = apiclus1)),
  schools("apiclus2", svydesign(~dnum, weights = ~pw, data = apiclus2)),
  found("nhanes", "share with gaps", svymean(~HI_CHOL, people, na.rm = TRUE), 1),
  found("nhanes", "difference with gaps", svyglm(HI_CHOL ~ factor(RIAGENDR), people), 2),
  post_stratified("everyone", ages, 1:2),
  post_stratified("adults", ages[-1], 1:2),
  post_stratified("women over 59", ages[4], 2)
)
for (name in c("apistrat", "apiclus1", "apiclus2", "nhanes", "results")) {
  write.csv(get(name), file.path(folder, paste0(name, ".csv")), row.names = FALSE)
}
