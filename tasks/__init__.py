"""Tasks load data and supply the subject, the model under study."""
