module github.com/octane/octane

go 1.26.8

require (
	github.com/ebitengine/purego v0.11.3
	github.com/kovidgoyal/imaging v1.9.0
	github.com/x448/float16 v0.8.4
	golang.org/x/image v0.49.0
	golang.org/x/sys v0.51.0
)

require github.com/kovidgoyal/go-parallel v1.1.1 // indirect
require github.com/pbnjay/memory v0.0.0-20210728143218-7b4eea64cf58
