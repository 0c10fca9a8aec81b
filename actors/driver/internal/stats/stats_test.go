package stats

import (
	"fmt"
	"testing"
	"time"
)

func TestPoolLabelsAreBoundedAndValid(t *testing.T) {
	used := map[string]int{}
	for i := range 1000 {
		used[PoolLabel(used, fmt.Sprint("pool\xff", i%500))]++
	}
	if len(used) != maxPoolLabels+1 || used["pool?0"] != 2 {
		t.Errorf("%d labels; the first was used %d times", len(used), used["pool?0"])
	}
}

func TestHistogramBucketsIncludeTheirBounds(t *testing.T) {
	var h Histogram
	for _, d := range []time.Duration{0, firstBound, firstBound + 1, time.Hour} {
		h.Observe(d)
	}
	if count, sum, buckets := h.Cumulative(); count != 4 || int(sum) != 3600 || buckets[0.0001] != 2 || buckets[0.0002] != 3 || buckets[13.1072] != 3 {
		t.Errorf("count %d, sum %v, buckets %v", count, sum, buckets)
	}
}
