package query

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/emulator/internal/query/filter"
)

// maxListedDescriptors is the service's default and greatest page of descriptors.
const maxListedDescriptors = 10_000

// tokenPrefix tells a page token from other base64, which would skip results.
const tokenPrefix = "from "

// A ListRequest asks for metric descriptors or for resource descriptors.
type ListRequest interface {
	GetFilter() string
	GetPageSize() int32
	GetPageToken() string
}

// Descriptors returns one page of the descriptors that match a request's filter, in order
// of type. The selector is the one that reads their type. It reorders all.
func Descriptors[D interface{ GetType() string }](
	ctx context.Context, req ListRequest, project string, selector filter.Selector, all []D,
) (found []D, nextToken string, err error) {
	f, err := parseFilter(ctx, req.GetFilter())
	if err != nil {
		return nil, "", err
	}
	for _, used := range f.Selectors() {
		if used != selector && used != filter.Project {
			return nil, "", Unimplemented("a filter of these descriptors by " + string(used))
		}
	}
	token, err := base64.RawURLEncoding.DecodeString(req.GetPageToken())
	first, ours := strings.CutPrefix(string(token), tokenPrefix)
	if err != nil || len(token) > 0 && !ours {
		return nil, "", errPageToken
	}

	all = slices.DeleteFunc(all, func(d D) bool {
		t := d.GetType()
		return t < first || ctx.Err() != nil || !f.Match(&filter.Subject{Project: project, MetricType: t, ResourceType: t})
	})
	if err := ended(ctx); err != nil {
		return nil, "", err
	}
	slices.SortFunc(all, func(a, b D) int { return strings.Compare(a.GetType(), b.GetType()) })
	if size := pageSize(req.GetPageSize(), maxListedDescriptors); len(all) > size {
		return all[:size], base64.RawURLEncoding.EncodeToString([]byte(tokenPrefix + all[size].GetType())), nil
	}
	return all, "", nil
}
