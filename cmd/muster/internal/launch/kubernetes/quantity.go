package kubernetes

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"sync"
)

// quantity is an amount as Kubernetes writes it, such as 500m, 2 or 1.5Gi. It may be a JSON number or a string.
type quantity string

// UnmarshalJSON takes anything, and leaves the judgement to ceiling.
func (q *quantity) UnmarshalJSON(text []byte) error {
	*q = quantity(strings.TrimSpace(strings.Trim(string(text), `"`)))
	return nil
}

var quantityForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|([eE][+-]?\d\d?))?$`)
})

// ceiling is the amount rounded up to a whole number.
func (q quantity) ceiling() (int64, error) {
	parts := quantityForm().FindStringSubmatch(string(q))
	if parts == nil {
		return 0, fmt.Errorf("%q is not an amount such as 2, 500m or 4Gi", q)
	}
	number, binary, decimal, exponent := parts[1], parts[2], parts[3], parts[4]
	if decimal != "" {
		exponent = fmt.Sprint("e", 3*(strings.Index("num kMGTPE", decimal)-len("num")))
	}
	amount, ok := new(big.Rat).SetString(number + exponent)
	if !ok {
		return 0, fmt.Errorf("%.20q has too many digits", q)
	}
	whole, rest := new(big.Int).Set(amount.Num()), new(big.Int)
	if binary != "" {
		whole.Lsh(whole, uint(10*strings.Index(" KMGTPE", binary)))
	}
	if whole.QuoRem(whole, amount.Denom(), rest); rest.Sign() > 0 {
		whole.Add(whole, big.NewInt(1))
	}
	if !whole.IsInt64() {
		return 0, fmt.Errorf("%q is too large", q)
	}
	return whole.Int64(), nil
}
