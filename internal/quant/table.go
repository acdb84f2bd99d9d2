package quant

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Table is TensorRT's calibration cache: a scale for each tensor, by the model's name for it.
type Table struct {
	// Header is the first line as it was read, such as "TRT-8601-EntropyCalibration2". It may be empty.
	Header  string       `json:"header,omitempty"`
	Entries []TableEntry `json:"entries"`
}

// TableEntry is the step between a tensor's signed codes: its range is 127 times that.
type TableEntry struct {
	Name  string  `json:"name"`
	Scale float32 `json:"scale"`
}

const (
	maxTableBytes = 16 << 20
	tableLevels   = 127
	currentHeader = "TRT-100300-EntropyCalibration2"
)

var (
	// TensorRT 5.1 and later, then earlier ones, then the legacy calibrator with its quantile and cutoff.
	tableHeader = regexp.MustCompile(`^(TRT-\d+-\w+|\d+)( [[:xdigit:]]{16}){0,2}$`)
	hexEntry    = regexp.MustCompile(`^(.*\S)\s*:\s*([[:xdigit:]]{1,8})$`)
	// ONNX Runtime writes ranges in decimal, under the same file name.
	decimalEntry = regexp.MustCompile(`^(.*[^\s:])\s+([-+]?[\d.]+(?:[eE][-+]?\d+)?)$`)
)

// ReadTable reads a table in any of TensorRT's forms, or in ONNX Runtime's.
func ReadTable(path string) (*Table, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("calibration table: %w", err)
	}
	defer file.Close()
	return ParseTable(path, file)
}

// ParseTable is ReadTable for text that is called name in errors.
func ParseTable(name string, r io.Reader) (*Table, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxTableBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case len(text) > maxTableBytes:
		return nil, fmt.Errorf("%s: a calibration table has at most %d bytes", name, maxTableBytes)
	}
	var p tableParser
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))) {
		number++
		if err := p.parse(strings.TrimSpace(line)); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	if len(p.Entries) == 0 {
		return nil, fmt.Errorf("%s: the calibration table has no entries", name)
	}
	return &p.Table, nil
}

type tableParser struct {
	Table
	decimal bool
}

func (p *tableParser) parse(line string) error {
	first := p.Header == "" && len(p.Entries) == 0
	switch {
	case line == "":
		return nil
	case first && tableHeader.MatchString(line):
		p.Header = line
		return nil
	case first:
		p.decimal = decimalEntry.MatchString(line)
	}
	parseEntry := parseHexEntry
	if p.decimal {
		parseEntry = parseDecimalEntry
	}
	entry, err := parseEntry(line)
	if err != nil {
		return fmt.Errorf("%w, but the line is %.80q", err, line)
	}
	p.Entries = append(p.Entries, entry)
	return nil
}

func parseHexEntry(line string) (TableEntry, error) {
	match := hexEntry.FindStringSubmatch(line)
	if match == nil {
		return TableEntry{}, errors.New(`an entry is a name, a colon and a scale in hexadecimal`)
	}
	bits, _ := strconv.ParseUint(match[2], 16, 32)
	// TensorRT drops leading zeros, but fewer than eight digits make a scale below 1e-28.
	if bits != 0 && len(match[2]) < 8 {
		return TableEntry{}, errors.New("a scale has eight digits; the file may have been cut off")
	}
	return TableEntry{match[1], math.Float32frombits(uint32(bits))}, nil
}

func parseDecimalEntry(line string) (TableEntry, error) {
	if match := decimalEntry.FindStringSubmatch(line); match != nil {
		if r, err := strconv.ParseFloat(match[2], 32); err == nil {
			return TableEntry{match[1], float32(r / tableLevels)}, nil
		}
	}
	return TableEntry{}, errors.New("an entry of ONNX Runtime's table is a name and a range")
}

// header names the calibrator that makes TensorRT accept a table of this method's ranges.
func (m Method) header() string {
	if m == MinMax {
		return "TRT-100300-MinMaxCalibration"
	}
	return currentHeader
}

// Usable reports whether the scale is positive and finite. TensorRT writes others for tensors that were zero or overflowed.
func (e TableEntry) Usable() bool { return e.Scale > 0 && e.Scale <= math.MaxFloat32 }

// Range is the greatest magnitude that is not clipped.
func (e TableEntry) Range() float64 { return tableLevels * float64(e.Scale) }

// Bytes is the table in TensorRT's current form. That has no room for names with line breaks, which are left out.
func (t *Table) Bytes() []byte {
	header := t.Header
	if !strings.HasPrefix(header, "TRT-") {
		header = currentHeader
	}
	text := []byte(header + "\n")
	for _, e := range t.Entries {
		if e.Name != "" && !strings.ContainsAny(e.Name, "\r\n") {
			text = fmt.Appendf(text, "%s: %08x\n", e.Name, math.Float32bits(e.Scale))
		}
	}
	return text
}
