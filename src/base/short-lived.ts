/**
 * For a function that is made for each request and kept in a property. V8 takes one that is written straight into a
 * property or a class field for long-lived. It would then hold all that it closes over until a full collection, and
 * a busy server would need one of those every few seconds.
 */
export const shortLived = <Made extends (...args: never[]) => unknown>(made: Made): Made => made
