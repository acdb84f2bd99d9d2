package serve

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane"
	onnx "github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/serve/internal/pb"
)

func TestMetadataAndVersions(t *testing.T) {
	f := newFixture(t, Options{}, map[string]*onnx.Graph{"m/2": lookup(200), "m/10": lookup(1000)}).start()
	ctx := t.Context()
	expect(t, f.call(ctx, "/v2", ""), "200", `"name":"octane"`, "binary_tensor_data")
	expect(t, f.call(ctx, "/v2/models/m", ""), `"versions":["2","10"]`, `"inputs":[{"name":"x","datatype":"INT64","shape":[-1]}]`)
	expect(t, f.call(ctx, inferPath, ask(3, 4)), `"model_version":"10"`, `"shape":[2],"data":[1003,1004]`)
	expect(t, f.call(ctx, "/v2/models/m/versions/2/infer", ask(3)), `"data":[203]`)
	expect(t, f.call(ctx, "/v2/models/m/versions/2/ready", ""), "200")
	expect(t, f.call(ctx, "/v2/models/m/versions/3/ready", ""), "400")
	expect(t, f.call(ctx, "/v2/models/other/infer", ask(3)), "404", `no model \"other\"`)
	if metrics := f.call(ctx, "/metrics", ""); strings.Contains(metrics, `"other"`) {
		t.Error("a client chose a metric's label")
	} else {
		expect(t, metrics, `octane_requests_total{code="ok",model="m",version="2"} 1`)
	}
}

func TestJSONCarriesEveryTypeExactly(t *testing.T) {
	values := map[octane.DType]string{
		octane.Bool: "true,false", octane.Int8: "-128,127", octane.Uint8: "0,255", octane.Int16: "-32768,1", octane.Uint16: "65535,1",
		octane.Int32: "-2147483648,1", octane.Uint32: "4294967295,1", octane.Int64: "-9223372036854775807,9007199254740993",
		octane.Uint64: "18446744073709551615,1", octane.Float16: "65504,-0.5", octane.BFloat16: "1.5,-256",
		octane.Float32: "0.1,3.4028235e+38", octane.Float64: "0.1,1e-300",
	}
	models := map[string]*onnx.Graph{}
	for dtype := range datatypes {
		models[dtype.String()+"/1"] = echo(dtype)
	}
	f := newFixture(t, Options{}, models).start()
	for dtype, name := range datatypes {
		body := fmt.Sprintf(`{"id":"<a>","inputs":[{"name":"x","datatype":%q,"shape":[2,2],"data":[ [%s],%[3]s[%[2]s] ]}]}`, name, values[dtype], "\r\n")
		expect(t, f.call(t.Context(), "/v2/models/"+dtype.String()+"/infer", body), `"id":"\u003ca\u003e"`, fmt.Sprintf(`"data":[%s,%[1]s]`, values[dtype]))
	}
}

const binaryRequest = `{"inputs":[{"name":"x","datatype":"UINT8","shape":[1,3],"parameters":{"binary_data_size":3}}],` +
	`"outputs":[{"name":"y","parameters":{"binary_data":true}}]}`

func TestBadRequestsAreExplained(t *testing.T) {
	f := newFixture(t, Options{MaxRequestBytes: 1 << 14}, map[string]*onnx.Graph{"m/1": echo(octane.Uint8)}).start()
	const good = `{"inputs":[{"name":"x","datatype":"UINT8","shape":[1,2],"data":[1,2]}]}`
	for _, c := range []struct{ from, to, status, want string }{
		{`]}]}`, `]`, "400", "JSON"},
		{`"x"`, `"z"`, "400", `no input \"z\"`},
		{`UINT8`, `INT8`, "400", "convert the data to uint8"},
		{`UINT8`, `BYTES`, "400", "BYTES"},
		{`[1,2],`, `[2],`, "400", "has shape 2,"},
		{`[1,2],`, `[-1,2],`, "400", "a size for each"},
		{`[1,2],`, `[60000,60000],`, "400", "its data has 2"},
		{`[1,2],`, `[4294967296,4294967296],`, "400", "more than"},
		{`[1,2]}`, `[1,256]}`, "400", "element 1, 256,"},
		{`[1,2]}`, `[1,1.5]}`, "400", "element 1, 1.5,"},
		{`[1,2]}`, `[1,"2"]}`, "400", "element 1,"},
		{`"data":[1,2]`, `"parameters":{"binary_data_size":2}`, "400", "0 bytes are left"},
		{`}]}`, `}],"outputs":[{"name":"q"}]}`, "400", `no output \"q\"`},
		{`}]}`, `}],"outputs":[{"name":"y"},{"name":"y"}]}`, "400", "twice"},
		{`}]}`, `}],"outputs":[{"name":"y","parameters":{"classification":5}}]}`, "501", "classification"},
		{`}]}`, `}` + strings.Repeat(",{}", maxListed) + `]}`, "400", "more than 1024"},
		{`}]}`, `}]}` + strings.Repeat(" ", 1<<14), "413", "16384 bytes"},
	} {
		expect(t, f.call(t.Context(), inferPath, strings.Replace(good, c.from, c.to, 1)), c.status+` {"error":`, c.want)
	}
	split := fmt.Sprint(jsonLengthHeader, ": ", len(binaryRequest))
	expect(t, f.call(t.Context(), inferPath, binaryRequest+"abcd", split), "400", "more binary data")
	expect(t, f.call(t.Context(), inferPath, good, split), "400", jsonLengthHeader)
	expect(t, f.call(t.Context(), inferPath, binaryRequest+"abc", split), "200", `"binary_data_size":3}}]}abc`)
}

func TestGRPC(t *testing.T) {
	f := newFixture(t, Options{MaxRequestBytes: 1 << 14}, map[string]*onnx.Graph{"m/1": echo(octane.Uint8)}).start()
	request := func(raw [][]byte, values ...uint32) *pb.InferRequest {
		x := &pb.Tensor{Name: "x", Datatype: "UINT8", Shape: []int64{1, 2}, Contents: &pb.Contents{Uints: values}}
		return &pb.InferRequest{ModelName: "m", Id: "7", Inputs: []*pb.Tensor{x}, RawInputs: raw}
	}
	for want, in := range map[string]*pb.InferRequest{
		"invalid_argument: input \"x\": element 1 is 256": request(nil, 1, 256),
		"takes 2 values, not 1":                           request(nil, 1),
		"takes 2 bytes, not 3":                            request([][]byte{{1, 2, 3}}),
		"2 raw contents":                                  request([][]byte{{1}, {2}}),
		"1024 fields":                                     request(make([][]byte, maxListed)),
		"resource_exhausted":                              request([][]byte{make([]byte, 1<<14)}),
		"not_found":                                       {ModelName: "other"},
	} {
		_, err := callGRPC[pb.InferResponse](f, "ModelInfer", in)
		expect(t, fmt.Sprint(err), want)
	}
	for _, in := range []*pb.InferRequest{request(nil, 1, 255), request([][]byte{{1, 255}})} {
		out := must(callGRPC[pb.InferResponse](f, "ModelInfer", in))
		if out.Id != "7" || out.Outputs[0].Name != "y" || !slices.Equal(out.RawOutputs[0], []byte{1, 255}) {
			t.Errorf("got %v", out)
		}
	}
	_, err := callGRPC[pb.Health](f, "ModelConfig", &pb.Query{})
	expect(t, fmt.Sprint(err), "unimplemented")
}

func TestToken(t *testing.T) {
	f := newFixture(t, Options{Token: "sesame"}, map[string]*onnx.Graph{"m/1": lookup(100)}).start()
	ctx := t.Context()
	expect(t, f.call(ctx, inferPath, ask(1)), "401")
	expect(t, f.call(ctx, inferPath, ask(1), "Authorization: Bearer sesam"), "401")
	expect(t, f.call(ctx, "/metrics", ""), "401")
	expect(t, f.call(ctx, inferPath, ask(1), "Authorization: bearer sesame"), "[101]")
	expect(t, f.call(ctx, "/v2/health/ready", ""), "200")
	_, err := callGRPC[pb.ModelMetadata](f, "ModelMetadata", &pb.Query{Name: "m"})
	if expect(t, fmt.Sprint(err), "unauthenticated"); !must(callGRPC[pb.Health](f, "ServerLive", &pb.Query{})).Ok {
		t.Error("liveness should need no token")
	}
}

func TestTLS(t *testing.T) {
	issuer := httptest.NewUnstartedServer(nil)
	issuer.EnableHTTP2 = true
	issuer.StartTLS()
	defer issuer.Close()
	f := newFixture(t, Options{TLS: issuer.TLS.Clone()}, map[string]*onnx.Graph{"m/1": lookup(100)}).start()
	f.url, f.client, f.grpc = strings.Replace(f.url, "http", "https", 1), issuer.Client(), issuer.Client()
	expect(t, f.call(t.Context(), inferPath, ask(1)), "[101]")
	if !must(callGRPC[pb.Health](f, "ModelReady", &pb.Query{Name: "m"})).Ok {
		t.Error("the model is not ready over gRPC")
	}
}

func FuzzJSONRequest(f *testing.F) {
	f.Add([]byte(ask(1, 2)), []byte{})
	f.Add([]byte(binaryRequest), []byte("abc"))
	f.Fuzz(func(t *testing.T, text, binary []byte) {
		var in jsonRequest
		r := request{inputs: octane.Tensors{}}
		if json.Unmarshal(text, &in) != nil || in.decode(&r, binary, &account{budget: &budget{limit: 1 << 20}}) != nil {
			return
		}
		for name, x := range r.inputs {
			if x.Len() > len(text)+len(binary) {
				t.Errorf("%q has %d elements, from %d bytes", name, x.Len(), len(text)+len(binary))
			}
		}
	})
}
