package eciclient

import (
	"errors"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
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

// codeOf returns the code that ECI answered with, if it did.
func codeOf(err error) string {
	var e *APIError
	if !errors.As(err, &e) {
		return ""
	}
	return e.Code
}

func hasCode(err error, codes ...string) bool { return slices.Contains(codes, codeOf(err)) }

func family(code string) string {
	first, _, _ := strings.Cut(code, ".")
	return first
}

// throttles reports whether a code of a transient error says that calls come too often.
func throttles(code string) bool {
	return family(code) == "Throttling" || code == "EipPurchaseFlowControl" || code == "Degrade.Api"
}

// lacksPermission reports whether ECI knows the key, and does not let it call the action.
func lacksPermission(err error) bool {
	return family(codeOf(err)) == "Forbidden" || family(codeOf(err)) == "NoPermission"
}

// kindOf sorts ECI's error codes. The HTTP status alone misleads: throttling and an unpaid
// bill are a 400, a lack of stock a 400 or 403, and an unknown access key or image cache a
// 404. Only what is the pod's own fault may be ErrInvalid, since that fails it for good.
func kindOf(code, message string, statusCode int) podbridge.Kind {
	switch code {
	case "OperationDenied.NoStock", "Spot.NotMatched", "Zone.NotOnSale", "InvalidVSwitchId.IpNotEnough", "Throttling.Vcpu.PerDay", "DedicatedHostQuotaExceeded":
		return podbridge.ErrNoCapacity
	case "InvalidParameter.ValueExceeded":
		// This is bad input or, unconfirmed, the account's quota of vCPUs.
		if strings.Contains(strings.ToLower(message), "vcpu") {
			return podbridge.ErrNoCapacity
		}
	case "ImageSnapshot.IncorrectStatus", "Degrade.Api":
		return podbridge.ErrTransient
	case "Account.Arrearage", "Payfor.CreditPayInsufficientBalance", "OperationFailed.RiskControl", "InvalidUser.PassRoleForbidden",
		"RISK.RISK_CONTROL_REJECTION": // That this one concerns the account is not confirmed.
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
