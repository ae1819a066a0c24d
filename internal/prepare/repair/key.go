package repair

import (
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

var maxKeyLength = rule.DefaultLimits().LabelKeyLength

// StoredKey returns a label key in the documented form, as the repairs would leave it.
func StoredKey(key string) string {
	if !check.IsLabelKey(key) {
		key = cleanKey(key)
	}
	return series.Truncate(key, maxKeyLength)
}
