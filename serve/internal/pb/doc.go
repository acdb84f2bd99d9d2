// Package pb holds the messages of the inference protocol's gRPC form.
package pb

//go:generate protoc --go_out=paths=source_relative:. inference.proto
