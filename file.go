package octane

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/octane/octane/internal/atomicfile"
	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/enginefile"
	"github.com/octane/octane/internal/panics"
)

// IsEngine reports whether a file is for Load and not for Open. That goes for a TensorRT engine too,
// which Load refuses with advice.
func IsEngine(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := readStart(file)
	return enginefile.Recognize(start) || enginefile.IsTensorRT(start)
}

func readStart(file *os.File) []byte {
	start := make([]byte, enginefile.PreambleSize)
	n, _ := file.ReadAt(start, 0)
	return start[:n]
}

// Load reads an engine file, from this or any earlier release, and prepares it to run.
func Load(ctx context.Context, path string, options Options) (*Engine, error) {
	// A GPU takes as long to start as a large file does to read.
	opened := make(chan struct{})
	go func() {
		defer close(opened)
		_, _ = options.open() // decode reports the error
	}()
	data, err := readEngine(path)
	<-opened
	if err != nil {
		return nil, err
	}
	e, err := decode(ctx, data, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return e, nil
}

// readEngine looks at the start of a file before it reads the rest.
func readEngine(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if err = enginefile.CheckStart(readStart(file), info.Size()); err == nil {
		err = backend.CheckHostMemory(int(info.Size()))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return os.ReadFile(path)
}

// LoadBytes is Load for the contents of an engine file, which it copies.
func LoadBytes(ctx context.Context, data []byte, options Options) (*Engine, error) {
	return decode(ctx, bytes.Clone(data), options)
}

func decode(ctx context.Context, data []byte, options Options) (_ *Engine, err error) {
	defer panics.Catch(&err)
	var about metadata
	g, err := enginefile.Read(data, &about)
	if err != nil {
		return nil, err
	}
	if err := about.check(g); err != nil {
		return nil, err
	}
	device, err := options.open()
	if err != nil {
		return nil, err
	}
	return newEngine(ctx, g, about, device, options)
}

// Save writes the engine to a file. If that fails, a file already there stays as it was.
func (e *Engine) Save(path string) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := e.WriteTo(w)
		return err
	})
}

// WriteTo writes what Save does.
func (e *Engine) WriteTo(w io.Writer) (int64, error) { return enginefile.Write(w, e.graph, e.metadata) }
