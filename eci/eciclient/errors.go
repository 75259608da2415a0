package eciclient

import (
	"errors"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
)

// APIError is the cause of a *podbridge.Error that ECI answered with, for errors.As.
type APIError struct {
	StatusCode int
	// Code is ECI's error code, such as "OperationDenied.NoStock".
	Code string
	// RequestID is what Alibaba Cloud's support asks for.
	RequestID string
}

func (e *APIError) Error() string {
	if e.RequestID == "" {
		return e.Code
	}
	return e.Code + " (request " + e.RequestID + ")"
}

// hasCode reports whether ECI answered with one of the codes.
func hasCode(err error, codes ...string) bool {
	e, ok := errors.AsType[*APIError](err)
	return ok && slices.Contains(codes, e.Code)
}

func family(code string) string {
	first, _, _ := strings.Cut(code, ".")
	return first
}

// throttles reports whether a code of a transient error says that calls come too often.
func throttles(code string) bool {
	return family(code) == "Throttling" || code == "EipPurchaseFlowControl"
}

func isThrottled(err error) bool {
	e, ok := errors.AsType[*podbridge.Error](err)
	return ok && e.Reason == backend.ReasonThrottled
}

// lacksPermission reports whether ECI knows the key, and does not let it call the action.
func lacksPermission(err error) bool {
	e, ok := errors.AsType[*APIError](err)
	return ok && (family(e.Code) == "Forbidden" || family(e.Code) == "NoPermission")
}

// kindOf sorts ECI's error codes. The HTTP status alone misleads: throttling and an unpaid
// bill are a 400, a lack of stock a 400 or 403, and an unknown access key or image cache a
// 404. Only what is the pod's own fault may be ErrInvalid, since that fails it for good.
func kindOf(code string, statusCode int) podbridge.Kind {
	switch code {
	case "OperationDenied.NoStock", "Spot.NotMatched", "Zone.NotOnSale", "InvalidVSwitchId.IpNotEnough", "Throttling.Vcpu.PerDay":
		return podbridge.ErrNoCapacity
	case "ImageSnapshot.IncorrectStatus":
		return podbridge.ErrTransient
	case "Account.Arrearage", "Payfor.CreditPayInsufficientBalance", "OperationFailed.RiskControl", "InvalidUser.PassRoleForbidden":
		return podbridge.ErrDenied
	}
	switch family(code) {
	case "QuotaExceeded", "RecommendEmpty":
		return podbridge.ErrNoCapacity
	case "Throttling", "EipPurchaseFlowControl", "OperationConflict", "IdempotentProcessing", "SignatureNonceUsed":
		return podbridge.ErrTransient
	case "InvalidAccessKeyId", "InvalidSecurityToken", "SignatureDoesNotMatch", "IncompleteSignature", "InvalidTimeStamp",
		"Forbidden", "NoPermission", "ServiceNotEnabled", "InvalidPaymentMethod", "EipPayInsufficientBalance":
		return podbridge.ErrDenied
	}
	if kind := httpx.KindOfStatus(statusCode); kind != podbridge.ErrNotFound {
		return kind
	}
	return podbridge.ErrInvalid
}
