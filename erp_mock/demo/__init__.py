"""The worked example that joins the gateway to the mock ERP."""
