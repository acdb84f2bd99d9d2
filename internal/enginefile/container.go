// Package enginefile reads and writes engine files, which docs/engine-format.md describes.
// A file is untrusted: its graph is rebuilt, and so checked, node by node.
package enginefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/octane/octane/internal/plan"
)

// Version is the newest format that this release reads, and the one that it writes.
const Version = 1

const (
	magic        = "\x89OCTANE\n"
	alignment    = 64
	checksumSize = 4
	// maxHeaderBytes limits the JSON, which takes many times its size in memory.
	maxHeaderBytes = 256 << 20
)

// preamble starts a file.
type preamble struct {
	Magic       [len(magic)]byte
	Version     uint32
	HeaderBytes uint32
	FileBytes   uint64
}

// PreambleSize is how many of a file's first bytes CheckStart needs.
const PreambleSize = len(magic) + 16

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Recognize reports whether data starts like an engine file.
func Recognize(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// IsTensorRT reports whether data starts like an engine that TensorRT serialised.
func IsTensorRT(data []byte) bool {
	return bytes.HasPrefix(data, []byte("ptrt")) || bytes.HasPrefix(data, []byte("ftrt"))
}

// CheckStart refuses a file, of which it needs only the start and the size, that is no whole engine of a known version.
func CheckStart(start []byte, fileBytes int64) error {
	_, err := readPreamble(start, fileBytes)
	return err
}

func readPreamble(start []byte, fileBytes int64) (p preamble, err error) {
	switch {
	case IsTensorRT(start):
		return p, errors.New("it is a TensorRT engine, which only TensorRT can read; build an Octane engine from the model that it was made of")
	case len(start) == 0:
		return p, errors.New("the file is empty")
	case !Recognize(start) && !bytes.HasPrefix([]byte(magic), start):
		return p, errors.New("it is not an Octane engine")
	}
	_, err = binary.Decode(start, binary.LittleEndian, &p)
	switch {
	case err != nil:
		return p, fmt.Errorf("the engine is cut off after %d bytes", len(start))
	case p.Version < 1 || p.Version > Version:
		return p, fmt.Errorf("the engine has format %d, and this release reads up to %d; upgrade Octane or build the engine again", p.Version, Version)
	case p.FileBytes > uint64(fileBytes):
		return p, fmt.Errorf("the engine is cut off: it has %d of its %d bytes", fileBytes, p.FileBytes)
	case p.FileBytes < uint64(fileBytes):
		return p, fmt.Errorf("the engine is damaged: it has %d bytes and should have %d", fileBytes, p.FileBytes)
	case p.HeaderBytes > maxHeaderBytes || int64(dataStart(int(p.HeaderBytes))+checksumSize) > fileBytes:
		return p, fmt.Errorf("the engine is damaged: it cannot have a header of %d bytes", p.HeaderBytes)
	}
	return p, nil
}

func dataStart(headerBytes int) int { return plan.RoundUp(PreambleSize+headerBytes, alignment) }

// unpack checks a file and returns its header and the tensors' data.
func unpack(file []byte) (header, data []byte, err error) {
	p, err := readPreamble(file, int64(len(file)))
	if err != nil {
		return nil, nil, err
	}
	end := len(file) - checksumSize
	if crc32.Checksum(file[:end], castagnoli) != binary.LittleEndian.Uint32(file[end:]) {
		return nil, nil, errors.New("the engine is damaged: its checksum does not match; copy or build it again")
	}
	return file[PreambleSize:][:p.HeaderBytes], file[dataStart(int(p.HeaderBytes)):end], nil
}

// pack writes a file. Each block of data starts at the next multiple of the alignment.
func pack(w io.Writer, header []byte, blocks [][]byte) (int64, error) {
	if len(header) > maxHeaderBytes {
		return 0, fmt.Errorf("the graph takes %d bytes to describe; the limit is %d", len(header), maxHeaderBytes)
	}
	size := dataStart(len(header)) + checksumSize
	for _, block := range blocks {
		size += plan.RoundUp(len(block), alignment)
	}
	start, _ := binary.Append(nil, binary.LittleEndian, preamble{[len(magic)]byte([]byte(magic)), Version, uint32(len(header)), uint64(size)})
	var parts []io.Reader
	for _, block := range append([][]byte{append(start, header...)}, blocks...) {
		parts = append(parts, bytes.NewReader(block), bytes.NewReader(make([]byte, -len(block)&(alignment-1))))
	}
	checksum := crc32.New(castagnoli)
	written, err := io.Copy(io.MultiWriter(w, checksum), io.MultiReader(parts...))
	if err != nil {
		return written, err
	}
	n, err := w.Write(binary.LittleEndian.AppendUint32(nil, checksum.Sum32()))
	return written + int64(n), err
}
