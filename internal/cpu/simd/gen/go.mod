module github.com/octane/octane/internal/cpu/simd/gen

go 1.27

require (
	github.com/mmcloughlin/avo v0.6.0
	github.com/octane/octane v0.0.0
)

require (
	github.com/x448/float16 v0.8.4 // indirect
	golang.org/x/mod v0.44.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/tools v0.54.0 // indirect
)

replace github.com/octane/octane => ../../../..
