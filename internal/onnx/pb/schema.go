// Package pb reads and writes the protocol buffer messages of an ONNX file. The
// types hold only the fields that Octane uses; a field's tag gives its number.
package pb

// Model is ONNX's ModelProto.
type Model struct {
	IRVersion int64       `pb:"1"`
	Producer  string      `pb:"2"`
	Graph     *Graph      `pb:"7"`
	Opsets    []*Opset    `pb:"8"`
	Functions []*Function `pb:"25"`
}

// Opset is ONNX's OperatorSetIdProto.
type Opset struct {
	Domain  string `pb:"1"`
	Version int64  `pb:"2"`
}

// Graph is ONNX's GraphProto.
type Graph struct {
	Nodes              []*Node         `pb:"1"`
	Name               string          `pb:"2"`
	Initializers       []*Tensor       `pb:"5"`
	Inputs             []*ValueInfo    `pb:"11"`
	Outputs            []*ValueInfo    `pb:"12"`
	SparseInitializers []*SparseTensor `pb:"15"`
}

// Function is ONNX's FunctionProto.
type Function struct {
	Name     string       `pb:"1"`
	Inputs   []string     `pb:"4"`
	Outputs  []string     `pb:"5"`
	Nodes    []*Node      `pb:"7"`
	Opsets   []*Opset     `pb:"9"`
	Domain   string       `pb:"10"`
	Defaults []*Attribute `pb:"11"`
	Overload string       `pb:"13"`
}

// Node is ONNX's NodeProto.
type Node struct {
	Inputs     []string     `pb:"1"`
	Outputs    []string     `pb:"2"`
	Name       string       `pb:"3"`
	OpType     string       `pb:"4"`
	Attributes []*Attribute `pb:"5"`
	Domain     string       `pb:"7"`
	Overload   string       `pb:"8"`
}

// AttributeType says which field of an Attribute holds its value.
type AttributeType int64

// The attribute types that Octane reads.
const (
	AttributeFloat   AttributeType = 1
	AttributeInt     AttributeType = 2
	AttributeString  AttributeType = 3
	AttributeTensor  AttributeType = 4
	AttributeGraph   AttributeType = 5
	AttributeFloats  AttributeType = 6
	AttributeInts    AttributeType = 7
	AttributeStrings AttributeType = 8
	AttributeSparse  AttributeType = 11
)

// Attribute is ONNX's AttributeProto.
type Attribute struct {
	Name      string        `pb:"1"`
	Float     float32       `pb:"2"`
	Int       int64         `pb:"3"`
	String    string        `pb:"4"`
	Tensor    *Tensor       `pb:"5"`
	Graph     *Graph        `pb:"6"`
	Floats    []float32     `pb:"7"`
	Ints      []int64       `pb:"8"`
	Strings   []string      `pb:"9"`
	Type      AttributeType `pb:"20"`
	Reference string        `pb:"21"` // in a function, the caller's attribute that stands here
	Sparse    *SparseTensor `pb:"22"`
}

// Tensor is ONNX's TensorProto.
type Tensor struct {
	Dims     []int64   `pb:"1"`
	DataType DataType  `pb:"2"`
	Floats   []float32 `pb:"4"`
	Int32s   []int64   `pb:"5"`
	Int64s   []int64   `pb:"7"`
	Name     string    `pb:"8"`
	Raw      []byte    `pb:"9"`
	Doubles  []float64 `pb:"10"`
	Uint64s  []int64   `pb:"11"`
	External []*Entry  `pb:"13"`
	Location int64     `pb:"14"` // LocationExternal, or zero
}

// LocationExternal marks a Tensor whose elements are in another file.
const LocationExternal = 1

// Entry is ONNX's StringStringEntryProto.
type Entry struct {
	Key   string `pb:"1"`
	Value string `pb:"2"`
}

// SparseTensor is ONNX's SparseTensorProto.
type SparseTensor struct {
	Values  *Tensor `pb:"1"`
	Indices *Tensor `pb:"2"`
	Dims    []int64 `pb:"3"`
}

// ValueInfo is ONNX's ValueInfoProto.
type ValueInfo struct {
	Name string `pb:"1"`
	Type *Type  `pb:"2"`
}

// Type is ONNX's TypeProto. Tensor is nil for sequences, maps and optionals.
type Type struct {
	Tensor *TensorType `pb:"1"`
}

// TensorType is ONNX's TypeProto.Tensor. Shape is nil if the rank is not declared.
type TensorType struct {
	Element DataType `pb:"1"`
	Shape   *Shape   `pb:"2"`
}

// Shape is ONNX's TensorShapeProto.
type Shape struct {
	Dims []*Dimension `pb:"1"`
}

// Dimension is a size, a symbol or neither.
type Dimension struct {
	Value  *int64 `pb:"1"`
	Symbol string `pb:"2"`
}
