module github.com/cordon-run/cordon

go 1.26
