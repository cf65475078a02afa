# Sizes of a dataset of texts. null takes all rows. A dataset with a planted shortcut has sizes of its own.
train_size: ${by_scale:200,${pick:${oc.select:.shortcut,null},5000,{single:2000,pair:2250,flaws:2000}},null}
test_size: ${by_scale:100,${pick:${oc.select:.shortcut,null},2000,{single:400,pair:400,flaws:800}},null}
