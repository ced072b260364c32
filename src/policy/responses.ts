import type { RuleOptions } from './policy.js'

/** Whether a rule counts only failures or only successes. */
export const countsByOutcome = ({ count = 'all' }: RuleOptions) => count !== 'all'

/** Whether a rule's denial is a 429 with a body. */
export const sendsBody = ({ response = 'reject' }: RuleOptions) => response === 'reject'
