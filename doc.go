// Package octane turns a trained network into an INT8, FP16 or FP32 engine, and runs it on an NVIDIA GPU or a CPU.
//
// [Open] reads a model, [Build] makes an [Engine] of it, and [Engine.Run] computes with that, from any
// goroutine. [Engine.Save] writes a file that [Load] reads on any supported device.
package octane
