"""What scikit-learn, MLlib, XGBoost, LightGBM and textbooks call the metrics, for messages about unknown names."""

import re

# Case, punctuation, a leading "neg" or "binary" and a trailing "score" are ignored.
_OTHER_NAMES = {
    "roc_auc": "auc auroc auc_roc roc areaUnderROC c_statistic",
    "roc_auc_macro": "auc auroc auc_mu areaUnderROC roc_auc_ovr roc_auc_ovo macro_auc",
    "roc_auc_weighted": "roc_auc_ovr_weighted roc_auc_ovo_weighted weighted_auc",
    "average_precision": "pr_auc auc_pr auprc aupr areaUnderPR ap precision_recall_auc",
    "accuracy": "acc",
    "error_rate": "error merror multi_error zero_one_loss hammingLoss misclassification_rate",
    "precision": "ppv positive_predictive_value precisionByLabel",
    "recall": "tpr sensitivity true_positive_rate recallByLabel truePositiveRateByLabel",
    "specificity": "tnr true_negative_rate selectivity",
    "fpr": "false_positive_rate fall_out falsePositiveRateByLabel",
    "fnr": "false_negative_rate miss_rate",
    "npv": "negative_predictive_value",
    "selection_rate": "positive_rate predicted_positive_rate",
    "f1": "f f_measure fMeasureByLabel dice",
    "f2": "fbeta",
    "f1_macro": "macro_f1",
    "f1_micro": "micro_f1 microF1Measure",
    "precision_micro": "microPrecision",
    "recall_micro": "microRecall",
    "f1_samples": "f1Measure",
    "jaccard_samples": "jaccard iou",
    "subset_accuracy": "accuracy exact_match exact_match_ratio",
    "hamming_loss": "hamming",
    "f1_weighted": "weightedFMeasure weighted_f1",
    "precision_weighted": "weightedPrecision",
    "recall_weighted": "weightedRecall weightedTruePositiveRate",
    "mcc": "matthews matthews_corrcoef phi",
    "kappa": "cohen_kappa cohens_kappa",
    "kappa_quadratic": "qwk quadratic_weighted_kappa",
    "ks": "kolmogorov_smirnov ks_statistic",
    "log_loss": "mlogloss multi_logloss cross_entropy crossentropy xentropy nll bce",
    "brier": "brier_score_loss brier_loss",
    "ece": "expected_calibration_error calibration_error",
    "normalized_entropy": "ne nce normalised_entropy normalized_cross_entropy d2_log_loss",
    "calibration_ratio": "calibration copc",
    "top_2_accuracy": "top_k_accuracy",
    "precision_at_top_0.01": "precision_at_k lift",
    "mse": "mean_squared_error l2 squared_error regression_l2",
    "rmse": "root_mean_squared_error l2_root",
    "mae": "mean_absolute_error l1 absolute_error regression_l1",
    "mape": "mean_absolute_percentage_error",
    "msle": "mean_squared_log_error",
    "rmsle": "root_mean_squared_log_error",
    "r2": "r_squared explained_variance var",
    "bias": "mean_error me mbe",
    "wape": "wmape weighted_mape",
    "mase": "mean_absolute_scaled_error",
    "rmsse": "root_mean_squared_scaled_error wrmsse",
    "wql": "weighted_quantile_loss mean_weighted_quantile_loss scaled_crps",
    "interval_score": "winkler mean_interval_score",
    "catalog_coverage_at_10": "catalog_coverage catalogue_coverage item_coverage",
    "pinball_0.9": "pinball quantile quantile_loss mean_pinball_loss d2_pinball",
    "coverage": "picp",
    "poisson_deviance": "poisson mean_poisson_deviance poisson_nloglik",
    "gamma_deviance": "gamma mean_gamma_deviance gamma_nloglik",
    "tweedie_deviance_1.5": "tweedie mean_tweedie_deviance tweedie_nloglik d2_tweedie",
}


def meant_by(name: str) -> list[str]:
    """The metrics, of any task, that go by this name elsewhere."""
    return [own for own, others in _OTHER_NAMES.items() if _stem(name) in map(_stem, [own, *others.split()])]


def _stem(name: str) -> str:
    return re.sub(r"^(neg|binary)[\W_]|[\W_]?score$|[\W_]", "", name.lower())
