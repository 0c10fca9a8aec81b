package call

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/fxamacker/cbor/v2"
)

func TestAFilledTemplateIsWhatTheEncoderWouldWrite(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for _, length := range []int{1, 2, 23, 24, 255, 256, 65535, 65536} {
		for _, literals := range []float64{0, 0.5, 0.999} {
			var template Template
			var results [][]byte
			want := make([]int, length)
			template.Array(length)
			for i := range want {
				want[i] = dice.IntN(1000)
				encoded, _ := cbor.Marshal(want[i])
				if i > 0 && dice.Float64() < literals {
					template.Literal(encoded)
				} else {
					template.Result()
					results = append(results, encoded)
				}
			}
			encoded := template.Encode()
			whole, _ := cbor.Marshal(want)
			if got, err := Fill(encoded, results); err != nil || !bytes.Equal(got, whole) || cbor.Wellformed(encoded) != nil {
				t.Fatalf("%d elements, %v of them literal: %v", length, literals, err)
			}
			for _, wrong := range [][][]byte{results[1:], append(results, nil)} {
				if _, err := Fill(encoded, wrong); err == nil {
					t.Fatalf("%d results passed for %d", len(wrong), len(results))
				}
			}
		}
	}
}

func FuzzFill(f *testing.F) {
	f.Add([]byte{cborOpenArray, cborBytes | 1, cborArray | 2, 2, cborStop}, uint8(2))
	f.Fuzz(func(t *testing.T, template []byte, count uint8) {
		results := make([][]byte, count)
		for i := range results {
			results[i] = []byte{1}
		}
		if got, err := Fill(template, results); err == nil && (len(got) < len(results) || len(got) > len(results)+len(template)) {
			t.Fatalf("%x with %d results gave %x", template, count, got)
		}
	})
}
