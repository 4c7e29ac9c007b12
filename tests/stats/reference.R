# Makes reference.json: an invented cohort, and what R's survival and riskRegression say of it.
# Run from this folder: Rscript reference.R
suppressMessages({
  library(survival)
  library(prodlim)
  library(riskRegression)
})
set.seed(20)

# Whole months tie conversions, deaths and censorings with each other; rounded risks tie too.
n <- 180
patient <- sample(70, n, replace = TRUE)
a <- round(rnorm(70)[patient] + rnorm(n, sd = 0.5), 1)
b <- round(rnorm(n, 70, 8) + 3 * a)
c <- rbinom(n, 1, 0.4)
onset <- ceiling(rweibull(n, 1.3, 45 * exp(-0.6 * a - 0.3 * c + rnorm(70, sd = 0.4)[patient])))
death <- ceiling(rexp(n, 1 / 110))
lost <- pmin(ceiling(runif(n, 0, 100)), 60.001)
time <- pmin(onset, death, lost)
cohort <- data.frame(
  patient, a, b, c, time,
  status = ifelse(onset == time, 1, ifelse(death == time, 2, 0)),
  group = sample(3, n, replace = TRUE) - 1, fold = patient %% 3
)
months <- c(12, 24, 36, 60)
risks <- round(1 - exp(-outer(exp(0.8 * a), months / 70)), 2) * 0.98 + 0.01
other <- round(1 - exp(-outer(exp(0.5 * a + 0.04 * (b - 70)), months / 70)), 2) * 0.98 + 0.01

scores <- function(d, formula) {
  s <- Score(list(first = risks, other = other), formula, data = d, times = months, cause = 1,
             metrics = c("auc", "brier"), cens.model = "km", conservative = FALSE)
  list(auc = s$AUC$score[, c("model", "times", "AUC", "se")],
       brier = s$Brier$score[, c("model", "times", "Brier", "se")],
       auc_difference = s$AUC$contrasts[, c("times", "delta.AUC", "se")])
}

weights <- function(d) {
  fit <- prodlim(Hist(time, status != 0) ~ 1, data = d, reverse = TRUE)
  before <- sapply(d$time - 1e-4, \(t) predict(fit, times = t))
  ifelse(d$time > 24, 1 / predict(fit, times = 24), (d$status != 0) / before)
}

line <- function(d) {
  fit <- glm((time <= 24 & status == 1) ~ log(-log(1 - risks[, 2])), quasibinomial("cloglog"), d,
             weights = weights(d), control = list(epsilon = 1e-14))
  unname(coef(fit))
}

alone <- transform(cohort, status = as.numeric(status == 1))
km <- summary(survfit(Surv(time, status) ~ 1, alone, conf.type = "log-log"), times = months)
aj <- summary(survfit(Surv(time, factor(status)) ~ 1, cohort), times = months)
harrell <- concordance(Surv(time, status) ~ a, alone, reverse = TRUE, cluster = patient)
ranked <- function(formula, d, ...) concordance(formula, d, reverse = TRUE, ...)$concordance

scaled <- alone
scaled[c("a", "b", "c")] <- scale(alone[c("a", "b", "c")])
exact <- coxph.control(eps = 1e-12, toler.chol = 1e-13)
model <- Surv(time, status) ~ a + b + c
cox <- coxph(model, scaled, control = exact)
robust <- coxph(model, scaled, cluster = patient, control = exact)
shrunk <- Surv(time, status) ~ ridge(a, b, c, theta = n * 0.1, scale = FALSE)
ridged <- coxph(shrunk, scaled, control = exact)
ridged_scores <- residuals(coxph(model, scaled, init = coef(ridged), iter.max = 0), "score")
ridged_shifts <- rowsum(scale(ridged_scores, scale = FALSE), patient) %*% ridged$var
# cox.zph expects the penalty as a matrix, and would recycle ridge()'s diagonal to fill one.
ridged$coxlist2$second <- diag(ridged$coxlist2$second)
zph <- cox.zph(cox, transform = "rank")$table
fits <- list(cox, survreg(model, scaled), survreg(model, scaled, dist = "exponential"))
rank_test <- survdiff(Surv(time, status) ~ group, alone)

stratified <- sapply(0:2, function(k) {
  train <- alone[alone$fold != k, ]
  test <- alone[alone$fold == k, ]
  fit <- coxph(Surv(time, status) ~ a + c + strata(b > median(b)), train, control = exact)
  test$score <- drop(as.matrix(test[c("a", "c")]) %*% coef(fit))
  ranked(Surv(time, status) ~ score, test)
})

jsonlite::write_json(list(
  versions = sapply(c("survival", "riskRegression"), \(p) format(packageVersion(p)), simplify = FALSE),
  cohort = as.list(cohort), months = months, risks = list(first = risks, other = other),
  kaplan_meier = km[c("surv", "lower", "upper", "cumhaz", "n.risk")],
  incidence = list(dementia = aj$pstate[, 2], death = aj$pstate[, 3], error = aj$std.err[, 2]),
  alone = c(scores(alone, Hist(time, status) ~ 1), list(
    weights = weights(alone), line = line(alone), c_index = harrell$concordance,
    c_error = sqrt(harrell$var),
    c_within_folds = ranked(Surv(time, status) ~ a + strata(fold), alone),
    uno_c = ranked(Surv(time, status) ~ a, alone, timewt = "n/G2", ymax = 36)
  )),
  competing = c(scores(cohort, Hist(time, status) ~ 1), list(
    weights = weights(cohort), line = line(cohort),
    # Wolbers' C: the dead stay free of dementia for ever.
    c_index = ranked(Surv(ifelse(status == 2, 999, time), status == 1) ~ a, cohort)
  )),
  log_rank = list(statistic = rank_test$chisq, p = rank_test$pvalue),
  cox = list(coefficients = coef(cox), error = sqrt(diag(cox$var)), robust = sqrt(diag(robust$var)),
             p = summary(cox)$coefficients[, 5], q = p.adjust(summary(cox)$coefficients[, 5], "BH")),
  ridge = list(coefficients = coef(ridged), error = sqrt(diag(ridged$var)),
               robust = sqrt(colSums(ridged_shifts^2)),
               schoenfeld = cox.zph(ridged, transform = "rank", terms = FALSE)$table[, "chisq"]),
  schoenfeld = list(statistic = zph[, "chisq"], p = zph[, "p"]),
  criteria = list(log_likelihood = sapply(fits, logLik), aic = sapply(fits, AIC),
                  bic = sapply(fits, BIC), shape = 1 / fits[[2]]$scale),
  stratified = stratified,
  vif = sapply(c("a", "b", "c"), \(x) 1 / (1 - summary(lm(
    reformulate(setdiff(c("a", "b", "c"), x), x), alone))$r.squared)),
  mann_whitney = wilcox.test(b ~ c, alone)$p.value,
  chi_squared = c(chisq.test(table(c, alone$status))$p.value,
                  chisq.test(table(cohort$group, cohort$status))$p.value)
), "reference.json", digits = 12, auto_unbox = TRUE, dataframe = "columns")
