"""Next-film recommendation: MovieLens histories and BERT4Rec."""
