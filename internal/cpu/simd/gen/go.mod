module github.com/octane/octane/internal/cpu/simd/gen

go 1.26.8

require github.com/mmcloughlin/avo v0.6.0

require github.com/x448/float16 v0.8.4 // indirect

require (
	github.com/octane/octane v0.0.0
	golang.org/x/mod v0.44.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/tools v0.54.0 // indirect
)

replace github.com/octane/octane => ../../../..
