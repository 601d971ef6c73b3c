package rest

import (
	"bytes"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// encoding writes empty lists and zeros, so that a script need not test for their absence.
var encoding = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}

// strictJSON refuses unknown fields and anything after the first value. It allows a byte order mark.
type strictJSON struct{ *runtime.JSONPb }

func (strictJSON) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(into any) error {
		body, err := io.ReadAll(r)
		body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
		if err != nil || len(body) == 0 {
			return err
		}
		if err := protojson.Unmarshal(body, into.(proto.Message)); err != nil {
			// The library varies the space after its prefix on purpose.
			cause := strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:"))
			return fmt.Errorf("the body is not this call's JSON, in UTF-8: %.300s; /openapi.json lists its fields", cause)
		}
		return nil
	})
}

// strictQuery refuses unknown parameters, and takes an enum's values without their prefix too.
type strictQuery struct{}

func (strictQuery) Parse(into proto.Message, query url.Values, filter *utilities.DoubleArray) error {
	fields := into.ProtoReflect().Descriptor().Fields()
	for name, values := range query {
		field := fields.ByTextName(name)
		if field == nil {
			field = fields.ByJSONName(name)
		}
		if field == nil {
			return fmt.Errorf("unknown parameter %.100q; /openapi.json lists this call's parameters", name)
		}
		for i := 0; i < len(values) && field.Enum() != nil; i++ {
			values[i] = withPrefix(field.Enum(), values[i])
		}
	}
	return (&runtime.DefaultQueryParser{}).Parse(into, query, filter)
}

func withPrefix(enum protoreflect.EnumDescriptor, value string) string {
	full := strings.TrimSuffix(string(enum.Values().Get(0).Name()), "UNSPECIFIED") + strings.ToUpper(value)
	if enum.Values().ByName(protoreflect.Name(full)) != nil {
		return full
	}
	return value
}
