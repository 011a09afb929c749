"""A page on which a visitor plays the agent, disturbs the ERP, and watches both sides."""
