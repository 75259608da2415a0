package nomadclient

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
)

func putVariable(v *api.Variable, clean func(string) string) call {
	return call{method: http.MethodPut, path: "/v1/var/" + v.Path, body: v, scrub: clean}
}

// putUnlessChanged is a check-and-set. A Variable that was not read must not exist.
func putUnlessChanged(v *api.Variable, clean func(string) string) call {
	write := putVariable(v, clean)
	write.query = url.Values{"cas": {strconv.FormatUint(v.ModifyIndex, 10)}}
	return write
}

// variable returns nil if there is none at the path.
func (c *Client) variable(ctx context.Context, path string) (*api.Variable, error) {
	v, err := do[*api.Variable](ctx, c.api, call{method: http.MethodGet, path: "/v1/var/" + path})
	if err == nil && (v.Path != path || v.Items == nil) {
		return nil, podbridge.Errorf(podbridge.ErrTransient, "nomad: the answer is not the Variable %s", path)
	}
	return v, clientkit.IgnoreNotFound(err)
}

func (c *Client) variables(ctx context.Context, prefix string) ([]*api.VariableMetadata, error) {
	return list[api.VariableMetadata](ctx, c.api, "/v1/vars", url.Values{"prefix": {prefix}})
}

func (c *Client) deleteVariables(ctx context.Context, paths ...string) error {
	for _, path := range paths {
		if err := clientkit.IgnoreNotFound(c.api.run(ctx, call{method: http.MethodDelete, path: "/v1/var/" + path})); err != nil {
			return err
		}
	}
	return nil
}
