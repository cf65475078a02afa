"""The audit: what is wrong with a classifier. Cells propose, and edits of texts on the real model confirm."""
