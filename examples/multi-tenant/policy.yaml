# yaml-language-server: $schema=../../dist/policy.schema.json
# Save a change while the API runs, and it applies within a second or two.

rules:
  # Shields authentication, whoever calls.
  perIp:
    by: ip
    limit: 1200
    window: 1m

  # The free plan, unless an override matches. The first match wins, so exceptions come first.
  perUser:
    by: user
    limit: 20
    window: 1m
    overrides:
      - when: { tenant: initech }
        limit: 60
      - when: { plan: pro }
        limit: 200

  # All of a tenant's users draw on one quota for the calendar month.
  tenantQuota:
    by: tenant
    algorithm: fixed-window
    limit: 10000
    window: month
    overrides:
      - when: { plan: pro }
        limit: 1000000

routes:
  GET /health: false
  POST /export:
    cost: 10
