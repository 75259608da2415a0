package eciclient_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
)

const securityToken = "sts/token+1=="

func withToken(c *eciclient.Config) {
	c.Credentials = eciclient.Static(eciclient.Credentials{AccessKeyID: keys.AccessKeyID, AccessKeySecret: keys.AccessKeySecret, SecurityToken: securityToken})
}

func TestEverythingTravelsInTheBody(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	server.RequireSecurityToken(securityToken)
	client := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "POST /", r.Method+" "+r.RequestURI)
		assert.NotContains(t, fmt.Sprint(r.Header), securityToken)
		server.ServeHTTP(w, r)
	}), withToken)
	start(t, client, "web")
	group, err := server.Group("uid-web")
	require.NoError(t, err)
	assert.Equal(t, password, group.Containers["app"].Env["PASSWORD"])
}

func TestErrorKinds(t *testing.T) {
	for _, tc := range []struct {
		status int
		code   string
		want   podbridge.Kind
	}{
		{400, "Throttling", podbridge.ErrTransient},
		{400, "Throttling.User", podbridge.ErrTransient},
		{400, "EipPurchaseFlowControl", podbridge.ErrTransient},
		{400, "Degrade.Api", podbridge.ErrTransient},
		{400, "DedicatedHostQuotaExceeded", podbridge.ErrNoCapacity},
		{400, "RISK.RISK_CONTROL_REJECTION", podbridge.ErrDenied},
		{400, "InvalidParameter.ValueExceeded", podbridge.ErrInvalid},
		{500, "InternalError", podbridge.ErrTransient},
		{403, "Throttling.Vcpu.PerDay", podbridge.ErrNoCapacity},
		{403, "OperationDenied.NoStock", podbridge.ErrNoCapacity},
		{403, "Spot.NotMatched", podbridge.ErrNoCapacity},
		{403, "Zone.NotOnSale", podbridge.ErrNoCapacity},
		{403, "InvalidVSwitchId.IpNotEnough", podbridge.ErrNoCapacity},
		{403, "QuotaExceeded", podbridge.ErrNoCapacity},
		{400, "RecommendEmpty.InstanceTypeFamilyNotMatched", podbridge.ErrNoCapacity},
		{400, "ImageSnapshot.IncorrectStatus", podbridge.ErrTransient},
		{400, "Account.Arrearage", podbridge.ErrDenied},
		{400, "InvalidPaymentMethod.InsufficientBalance", podbridge.ErrDenied},
		{400, "Payfor.CreditPayInsufficientBalance", podbridge.ErrDenied},
		{400, "EipPayInsufficientBalance", podbridge.ErrDenied},
		{400, "ServiceNotEnabled", podbridge.ErrDenied},
		{400, "NoPermission", podbridge.ErrDenied},
		{400, "OperationFailed.RiskControl", podbridge.ErrDenied},
		{400, "InvalidUser.PassRoleForbidden", podbridge.ErrDenied},
		{400, "InvalidParameter.CPU.Memory", podbridge.ErrInvalid},
		{404, "ImageSnapshot.NotFound", podbridge.ErrInvalid},
		{404, "InvalidParameter.NotFound", podbridge.ErrInvalid},
		{404, "InvalidAccessKeyId.NotFound", podbridge.ErrDenied},
		{400, "InvalidSecurityToken.Expired", podbridge.ErrDenied},
		{403, "Forbidden.RamRoleNotExist", podbridge.ErrDenied},
	} {
		server := ecitest.New(ecitest.Options{})
		for range 500 {
			server.FailNext(create, tc.status, tc.code)
		}
		_, err := connect(t, server).Create(t.Context(), planOf(t, "web"))
		require.IsType(t, &podbridge.Error{}, err, tc.code)
		assert.Equal(t, tc.want, podbridge.KindOf(err), tc.code)
		assert.ErrorContains(t, err, tc.code)
		var cause *eciclient.APIError
		require.ErrorAs(t, err, &cause, tc.code)
		assert.Equal(t, tc.code, cause.Code)
		assert.Equal(t, tc.want == podbridge.ErrTransient, server.Calls(create) > 1, "%s: only what can succeed is retried", tc.code)
	}
}

func TestAUsedUpCPUQuotaIsNoFaultOfThePod(t *testing.T) {
	client := connect(t, ecitest.New(ecitest.Options{MaxCPU: 3}))
	start(t, client, "first")
	_, err := client.Create(t.Context(), planOf(t, "second"))
	assert.Equal(t, podbridge.ErrNoCapacity, podbridge.KindOf(err))
}

func TestOnlyChangesNeedTheLease(t *testing.T) {
	const spec = "containers: [{name: app, image: 'app:1'}]"
	server := ecitest.New(ecitest.Options{AutoRun: true, Stream: streamHere})
	client := connect(t, server)
	id := start(t, client, "web", withSpec(t, spec)).Identity
	lost := podbridge.Errorf(podbridge.ErrTransient, "the lease is lost")
	ctx := backend.WithLease(t.Context(), func() error { return lost })

	_, err := client.List(ctx)
	require.NoError(t, err)
	_, err = client.Get(ctx, id)
	require.NoError(t, err)
	_, err = client.Logs(ctx, id, "app", backend.LogOptions{})
	require.NoError(t, err)

	_, err = client.Create(ctx, planOf(t, "other"))
	assert.ErrorIs(t, err, lost)
	_, err = client.Exec(ctx, id, "app", []string{"true"}, backend.Streams{})
	assert.ErrorIs(t, err, lost)
	assert.ErrorIs(t, client.Update(ctx, planOf(t, "web", withSpec(t, strings.Replace(spec, "app:1", "app:2", 1)))), lost)
	assert.ErrorIs(t, client.Delete(ctx, id, backend.DeleteOptions{}), lost)
	assert.Equal(t, 1, server.Calls(create)+server.Calls(remove)+server.Calls("UpdateContainerGroup")+server.Calls("ExecContainerCommand"))
}

func TestErrorsHoldNoSecret(t *testing.T) {
	for name, echo := range map[string]func(url.Values) string{
		"raw": func(form url.Values) string { return form.Encode() },
		"message": func(form url.Values) string {
			return eciError("InvalidParameter", form.Get("SecurityToken")+" "+password)
		},
		"encoded": func(form url.Values) string {
			return eciError("InvalidParameter", url.Values{"a": form["SecurityToken"], "b": {password}}.Encode())
		},
		"signature": func(form url.Values) string { return eciError("SignatureDoesNotMatch", url.QueryEscape(form.Encode())) },
	} {
		client := connect(t, intercept(ecitest.New(ecitest.Options{}), func(w http.ResponseWriter, form url.Values, pass func(http.ResponseWriter)) {
			if form.Get("Action") != create {
				pass(w)
				return
			}
			respond(http.StatusBadRequest, echo(form))(w, nil)
		}), withToken)
		_, err := client.Create(t.Context(), planOf(t, "web"))
		require.Error(t, err)
		for ; err != nil; err = errors.Unwrap(err) {
			assert.NotRegexp(t, "the-db|sts.{1,5}token", fmt.Sprintf("%v %#v", err, err), name)
		}
	}
}

func eciError(code, message string) string {
	body, _ := json.Marshal(map[string]string{"RequestId": "1", "Code": code, "Message": message})
	return string(body)
}

func TestAWrongSecretIsDenied(t *testing.T) {
	_, err := connect(t, ecitest.New(ecitest.Options{}), func(c *eciclient.Config) {
		c.Credentials = eciclient.Static(eciclient.Credentials{AccessKeyID: keys.AccessKeyID, AccessKeySecret: "wrong"})
	}).List(t.Context())
	assert.ErrorIs(t, err, podbridge.ErrDenied)
	assert.ErrorContains(t, err, "check the access key's secret")
}

func TestAnExpiredTokenIsReplaced(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	server.RequireSecurityToken("new")
	var asked atomic.Bool
	client := connect(t, server, func(c *eciclient.Config) {
		c.Credentials = func(context.Context) (eciclient.Credentials, error) {
			creds := keys
			creds.SecurityToken = "old"
			if asked.Swap(true) {
				creds.SecurityToken = "new"
			}
			return creds, nil
		}
	})
	_, err := client.Capacity(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 2, server.Calls(""))
}

func TestNoRedirectIsFollowed(t *testing.T) {
	other := ecitest.New(ecitest.Options{})
	_, err := connect(t, http.RedirectHandler(serve(t, other).URL, http.StatusTemporaryRedirect)).List(t.Context())
	assert.ErrorContains(t, err, "HTTP 307")
	assert.Zero(t, other.Calls(""))
}

func TestTheContextEndsACall(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	release := make(chan struct{})
	defer close(release)
	_, err := connect(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		cancel()
		<-release
	})).List(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}
