"""The admission webhook, which routes ordinary pods to dibs."""
