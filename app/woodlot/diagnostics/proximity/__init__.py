"""How near rows are to each other in the forest, and what follows: neighbours, outliers, maps and imputation."""
