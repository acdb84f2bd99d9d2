// Package examples holds the bundled model, so that an installed binary can test itself.
package examples

import "embed"

// Digits has, in the folder "digits", a trained classifier, samples, and ONNX Runtime's scores for those.
//
//go:embed digits/model.onnx digits/calib.npz digits/test.npz digits/onnxruntime.npz
var Digits embed.FS
