export const routePattern = (index) => `/things${index}/:id`

export const routePath = (index) => routePattern(index).replace(':id', '42')
