# Sizes of a parallel corpus. null takes all pairs.
train_size: ${by_scale:96,3000,200000}
validation_size: ${by_scale:16,500,5000}
test_size: ${by_scale:16,1000,null}
