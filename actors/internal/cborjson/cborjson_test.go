package cborjson

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"math/big"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
)

var mode, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()

func TestConvert(t *testing.T) {
	type point struct{ Y, X int }
	raw := func(text string) cbor.RawMessage {
		data, _ := hex.DecodeString(text)
		return data
	}
	for _, c := range []struct {
		value any
		want  string
	}{
		{nil, `null`},
		{point{1, -2}, `{"Y":1,"X":-2}`},
		{[]any{true, "<a>\n", "\xff", []byte("hi"), []int{}, map[int]int{}}, `[true,"<a>\n","\ufffd","aGk=",[],{}]`},
		{[]any{math.NaN(), math.Inf(1), math.Inf(-1), float32(0.1), 0.1}, `["NaN","Infinity","-Infinity",0.1,0.1]`},
		{[]any{uint64(math.MaxUint64), new(big.Int).Lsh(big.NewInt(-1), 70)}, `[18446744073709551615,-1180591620717411303424]`},
		{map[int]string{-7: "a"}, `{"-7":"a"}`},
		{map[bool]int{true: 1}, `{"true":1}`},
		{map[[2]int]int{{1, 2}: 3}, `{"[1, 2]":3}`},
		{map[point]int{{1, 2}: 3}, `{"{\"Y\": 1, \"X\": 2}":3}`},
		{map[[2]byte]int{{'h', 'i'}: 3}, `{"aGk=":3}`},
		{cbor.Tag{Number: 0, Content: time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC).Format(time.RFC3339Nano)}, `"2020-01-02T03:04:05.000000006Z"`},
		{cbor.Tag{Number: 4000, Content: []int{1}}, `[1]`},
		{raw("9f01bf616102ff80ff"), `[1,{"a":2},[]]`},
		{raw("990002" + "0102"), `[1,2]`},
	} {
		data, err := cbor.Marshal(c.value)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Convert(mode, data); string(got) != c.want || err != nil {
			t.Errorf("%x gave %s, %v; want %s", data, got, err, c.want)
		}
	}
	for _, broken := range []string{"", "8201", "0101", "ff"} {
		if got, err := Convert(mode, raw(broken)); err == nil {
			t.Errorf("%q is not CBOR, but gave %s", broken, got)
		}
	}
}

func FuzzConvert(f *testing.F) {
	f.Add([]byte("\x9f\x01\xbf\x61a\x02\xff\x80\xff"))
	f.Add([]byte("\xa2\x82\x01\x02\xc2\x41\x01\xd8\x20\xf9\x7e\x00\xc1\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := Convert(mode, data); err == nil && !json.Valid(text) {
			t.Fatalf("%x gave %s", data, text)
		}
	})
}
