train_size: ${by_scale:200,5000,null}
test_size: ${by_scale:100,2000,null}
