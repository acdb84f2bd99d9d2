package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/octane/octane"
	"github.com/octane/octane/serve/internal/pb"
)

type jsonRequest struct {
	ID         string `json:"id"`
	Parameters struct {
		BinaryDataOutput bool  `json:"binary_data_output"`
		Timeout          int64 `json:"timeout"`
	} `json:"parameters"`
	Inputs  list[jsonTensor] `json:"inputs"`
	Outputs list[jsonOutput] `json:"outputs"`
}

type jsonOutput struct {
	Name       string `json:"name"`
	Parameters struct {
		BinaryData         *bool  `json:"binary_data"`
		Classification     int    `json:"classification"`
		SharedMemoryRegion string `json:"shared_memory_region"`
	} `json:"parameters"`
}

func (in jsonRequest) wantsBinary(output int) bool {
	if len(in.Outputs) > 0 && in.Outputs[output].Parameters.BinaryData != nil {
		return *in.Outputs[output].Parameters.BinaryData
	}
	return in.Parameters.BinaryDataOutput
}

type jsonResponse struct {
	ModelName    string       `json:"model_name"`
	ModelVersion string       `json:"model_version"`
	ID           string       `json:"id,omitempty"`
	Outputs      []jsonTensor `json:"outputs"`
}

type jsonTensor struct {
	Name       string            `json:"name"`
	Datatype   string            `json:"datatype"`
	Shape      list[int64]       `json:"shape"`
	Parameters *tensorParameters `json:"parameters,omitempty"`
	Data       json.RawMessage   `json:"data,omitempty"`
}

type tensorParameters struct {
	BinaryDataSize *int `json:"binary_data_size"`
}

func jsonTensorOf(t *pb.Tensor) jsonTensor {
	return jsonTensor{Name: t.Name, Datatype: t.Datatype, Shape: t.Shape}
}

// list is a JSON array of at most maxListed items.
type list[T any] []T

func (l *list[T]) UnmarshalJSON(text []byte) error {
	if len(text) <= maxListed { // too short to need counting, which takes twice as long
		return json.Unmarshal(text, (*[]T)(l))
	}
	items := json.NewDecoder(bytes.NewReader(text))
	if start, err := items.Token(); err != nil || start != nil && start != json.Delim('[') {
		return fmt.Errorf("%.40s is not an array", text)
	}
	for *l = nil; items.More(); {
		if len(*l) == maxListed {
			return fmt.Errorf("an array has more than %d items", maxListed)
		}
		*l = append(*l, *new(T))
		if err := items.Decode(&(*l)[len(*l)-1]); err != nil {
			return err
		}
	}
	return nil
}

// parseElements reads a valid JSON array, flat or nested, without making a value of each element first.
func parseElements(dtype octane.DType, shape octane.Shape, text []byte, held *account) (*octane.Tensor, error) {
	elements := bytes.FieldsFuncSeq(text, func(c rune) bool { return c == ',' || c == '[' || c == ']' || c <= ' ' })
	count := 0
	for range elements {
		count++
	}
	if count != shape.Size() {
		return nil, fmt.Errorf("shape %v takes %d elements, but its data has %d", shape, shape.Size(), count)
	}
	if err := held.charge(len(text) + count*dtype.Size()); err != nil {
		return nil, err
	}
	t, err := octane.Zeros(dtype, shape)
	if err != nil {
		return nil, err
	}
	i := 0
	for element := range elements {
		if !setElement(t, i, string(element)) {
			return nil, fmt.Errorf("element %d, %.40s, is not a value of type %s", i, element, datatypes[dtype])
		}
		i++
	}
	return t, nil
}

func setElement(t *octane.Tensor, i int, text string) bool {
	switch dtype := t.DType(); {
	case dtype.IsFloat():
		v, err := strconv.ParseFloat(text, 8*max(dtype.Size(), 4))
		t.SetFloat(i, v)
		return err == nil && !math.IsInf(t.Float(i), 0)
	case dtype.IsSigned():
		v, err := strconv.ParseInt(text, 10, 8*dtype.Size())
		t.SetInt(i, v)
		return err == nil
	case dtype.IsInteger():
		v, err := strconv.ParseUint(text, 10, 8*dtype.Size())
		t.SetInt(i, int64(v))
		return err == nil
	case text == "true":
		t.SetInt(i, 1)
		return true
	}
	return text == "false"
}

func formatElements(t *octane.Tensor) ([]byte, error) {
	text, dtype := []byte{'['}, t.DType()
	for i := range t.Len() {
		if i > 0 {
			text = append(text, ',')
		}
		switch {
		case dtype.IsSigned():
			text = strconv.AppendInt(text, t.Int(i), 10)
		case dtype.IsInteger():
			text = strconv.AppendUint(text, uint64(t.Int(i)), 10)
		case dtype == octane.Bool:
			text = strconv.AppendBool(text, t.Int(i) != 0)
		case math.IsNaN(t.Float(i)) || math.IsInf(t.Float(i), 0):
			return nil, errors.New("it holds NaN or infinity, which JSON cannot; ask for binary_data")
		default:
			text = strconv.AppendFloat(text, t.Float(i), 'g', -1, 8*max(dtype.Size(), 4))
		}
	}
	return append(text, ']'), nil
}
